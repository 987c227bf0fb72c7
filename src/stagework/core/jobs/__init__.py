"""The jobs that an instance queues, and its record of the steps that can be compensated."""
