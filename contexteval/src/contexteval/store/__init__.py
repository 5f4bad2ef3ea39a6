"""Everything that a project keeps, in one SQLite file."""

from pathlib import Path
from typing import Self

from contexteval.store.artifacts import Artifacts
from contexteval.store.browsing import Browsing
from contexteval.store.database import Database
from contexteval.store.diagnoses import Diagnoses
from contexteval.store.drafts import Drafts
from contexteval.store.experiments import Experiments
from contexteval.store.results import Results
from contexteval.store.runs import Runs
from contexteval.store.sets import Sets
from contexteval.store.sources import Sources
from contexteval.store.verdicts import Verdicts


class Store:
    def __init__(self, path: Path) -> None:
        self.database = Database(path)
        self.sets = Sets(self.database)
        self.drafts = Drafts(self.database)
        self.artifacts = Artifacts(self.database)
        self.runs = Runs(self.database)
        self.results = Results(self.database)
        self.browsing = Browsing(self.database)
        self.diagnoses = Diagnoses(self.database)
        self.experiments = Experiments(self.database)
        self.sources = Sources(self.database)
        self.verdicts = Verdicts(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.database.close()
