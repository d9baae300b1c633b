"""Tandem's controller: the chain model, the planner, runtimes, rules, alerts and the CLI."""
