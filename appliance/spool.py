"""The name under which the records of chains from the first release start a spool's follower."""

from appliance.alerts.spool import main

if __name__ == "__main__":
    main()
