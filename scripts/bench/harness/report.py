"""Judge one workload's measurements and format them."""

from dataclasses import asdict, dataclass, field

from .measure import Measurement
from .workloads import Workload

PRODUCT = "vaquita"
HEADER = f"{'workload':<14} {'engine':<12} {'best ms':>9} {'median ms':>9} {'peak MiB':>8} {'rows':>9} {'checksum':>18}"


@dataclass
class Comparison:
    workload: Workload
    results: dict[str, Measurement] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.workload.peers if name in self.results]
        return min(peers, key=lambda name: self.results[name].best_seconds, default=None)

    @property
    def agree(self) -> bool:
        return len({(result.rows, result.checksum) for result in self.results.values()}) <= 1

    def ratio_to(self, peer: str | None) -> float | None:
        """Product speed over `peer` speed; a wrong answer earns no ratio."""
        if peer not in self.results or PRODUCT not in self.results or not self.agree:
            return None
        return self.results[peer].best_seconds / self.results[PRODUCT].best_seconds

    def problems(self, min_ratio: float | None) -> list[str]:
        found = [f"{name}: {error}" for name, error in self.errors.items()]
        if not self.agree:
            found.append("rows or checksums differ")
        ratio = self.ratio_to(self.fastest_peer)
        if ratio is not None and min_ratio is not None and ratio < min_ratio:
            found.append(f"ratio {ratio:.2f} is below {min_ratio:g}")
        return found

    def as_json(self, min_ratio: float | None) -> dict[str, object]:
        return {
            "workload": self.workload.name,
            "results": {name: asdict(result) for name, result in self.results.items()},
            "fastest_peer": self.fastest_peer,
            "ratio": self.ratio_to(self.fastest_peer),
            "reference_ratios": {name: self.ratio_to(name) for name in self.workload.references},
            "problems": self.problems(min_ratio),
        }

    def as_text(self, min_ratio: float | None) -> str:
        lines = [
            f"{self._label(name):<12} {m.best_seconds * 1e3:>9.2f} {m.median_seconds * 1e3:>9.2f} "
            f"{m.peak_rss_mib:>8.0f} {m.rows:>9} {m.checksum:>18}"
            for name, m in self.results.items()
        ]
        for peer in (self.fastest_peer, *self.workload.references):
            if peer and (ratio := self.ratio_to(peer)):
                lines.append(f"ratio {ratio:.2f}x {self._label(peer)}")
        lines += [f"FAIL {problem}" for problem in self.problems(min_ratio)]
        return "\n".join(f"{self.workload.name:<14} {line}" for line in lines)

    def _label(self, name: str) -> str:
        return f"{name} (ref)" if name in self.workload.references else name
