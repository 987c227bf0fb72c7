"""Procure-to-pay for several companies, on FastAPI and SQLAlchemy. README.md says how to run it."""
