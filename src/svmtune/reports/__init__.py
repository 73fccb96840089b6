"""Results for people to read: a model's facts, plots, the HTML page and the paper's study."""
