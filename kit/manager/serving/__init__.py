"""The manager's HTTP servers: probes, metrics and admission webhooks."""
