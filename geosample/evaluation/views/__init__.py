"""Tables, notes and plots derived from an evaluation."""
