"""Why a case failed: pure decisions, given functions that replay a case and ask the judge."""
