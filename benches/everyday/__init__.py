"""Times everyday work beside its fastest peer."""
