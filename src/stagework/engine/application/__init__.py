"""The application's own code and records, as the engine calls and reads them."""
