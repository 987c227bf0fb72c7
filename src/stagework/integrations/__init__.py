"""Django and SQLAlchemy. Each module imports its own library, and nothing else imports it."""
