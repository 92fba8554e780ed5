"""What verification may leave besides its report: test data if it passes, and a reproducer if it fails."""

from dataclasses import dataclass
from pathlib import Path

from ..options import Request
from ..report.conversion import Report
from .arguments import optional_path
from .reproducers import ReproducerFiles


@dataclass(frozen=True)
class Extras:
    test_data: Path | None
    reproducer: ReproducerFiles | None

    @staticmethod
    def of(request: Request) -> "Extras":
        program = optional_path(request.reproducer)
        return Extras(optional_path(request.test_data), ReproducerFiles(program) if program else None)

    def of_model(self, stem: str) -> "Extras":
        """Each of several models has its own."""
        test_data = self.test_data / stem if self.test_data else None
        reproducer = self.reproducer.of_model(stem) if self.reproducer else None
        return Extras(test_data, reproducer)

    def check(self, read: list[Path]) -> None:
        """Before any work is done. `read` are the files that the command reads."""
        if self.reproducer:
            self.reproducer.check(read)
        if self.test_data:
            from ..report.datasets import check_test_data_folder

            check_test_data_folder(self.test_data)

    def write_test_data(self, report: Report) -> None:
        if self.test_data and report.verdict and report.verified:
            from ..report.datasets import write_test_data

            write_test_data(report.verdict, Path(report.model), self.test_data)
