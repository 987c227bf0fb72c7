"""Values, whatever workflow holds them: field types, data classes, durations and calendars."""
