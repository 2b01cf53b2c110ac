"""Tasks whose best possible loss is known, and the judging of diagnoses against it."""
