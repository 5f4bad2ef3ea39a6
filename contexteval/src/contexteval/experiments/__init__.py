"""Settings as interventions, the tables that compare them, and the search for the best one."""
