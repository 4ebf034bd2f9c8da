"""Results, statistics, the report and the dashboard. All read a run folder, without Ray."""
