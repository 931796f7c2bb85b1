"""From links and settings to a fitted model: one loop, and what surrounds it."""
