"""The webhook certificate that replicas make, share in a Secret and renew. Importing its modules needs cryptography."""
