"""Settings: their schemas, presets and loader, and the conditions under which each key applies."""
