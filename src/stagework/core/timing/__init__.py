"""When timers, deadlines and schedules are due."""
