"""Use cases: they join workers, the store and the judge to the pure decisions."""
