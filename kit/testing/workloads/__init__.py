"""Stand-ins for the workload controllers, the scheduler, the kubelet and volume binding. Start at `stand_ins`."""
