"""The one node on which every Pod runs."""

NODE_NAME = "stand-in-node"
NODE_IP = "192.0.2.1"
NODE_LABELS = {"kubernetes.io/hostname": NODE_NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
