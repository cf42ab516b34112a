"""What is stored, as validated types. docs/formats.md says what each field means."""
