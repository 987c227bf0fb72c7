"""What a worker does beside its jobs: subscriptions, search indexes and schedules."""
