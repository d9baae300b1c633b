import { h } from "../lib/dom.js";
import { forwardingCard } from "../lib/forwarding.js";
import { ALERTS, RECORDS, retentionCard } from "../lib/retention.js";
import { usersCard } from "../lib/users.js";
import { heading, page } from "../lib/widgets.js";

// Each card redraws itself, so that a change in one keeps what is typed in another.
page(async () => {
  const [users, alerts, records, forwarding] = await Promise.all([
    usersCard(),
    retentionCard(ALERTS),
    retentionCard(RECORDS),
    forwardingCard(),
  ]);
  return [heading("Settings"), users, h(".columns", alerts, records), forwarding];
});
