"""Changes to an instance's fields, and what each change must satisfy."""
