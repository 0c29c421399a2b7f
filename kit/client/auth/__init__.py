"""Finds the cluster and the credentials: kubeconfig files, service accounts and exec plugins."""
