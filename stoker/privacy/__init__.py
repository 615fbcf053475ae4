"""What keeps a device's deltas private: masks that cancel in a cohort's sum, and noise. See docs/privacy.md."""
