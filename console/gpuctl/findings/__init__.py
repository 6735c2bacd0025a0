"""Pure rules: readings and thresholds in, findings out."""
