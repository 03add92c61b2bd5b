"""Answer the five questions, and write their figures, tables and page."""

import base64
import sys
from pathlib import Path

from abfsim.archives import write_text
from abfsim.figures.style import save_figure
from abfsim.reports.pages import TEMPLATES

from . import ensembles, exponents, tables
from .answers import Budget

QUESTIONS = {
    "a-episodes": exponents.in_episodes,
    "b-sizes": exponents.in_sizes,
    "c-price": exponents.price_of_one_sum,
    "d-ensemble": ensembles.ensemble,
    "e-tables": tables.tabular_repo,
}


def write_paper(out: Path, share: float = 1.0) -> Path:
    """Returns the page. The runs stay in `out`, so a second call only draws them again."""
    sections = []
    for name, question in QUESTIONS.items():
        answer = question(Budget(out / "runs", share))
        answer.table.write(out / name)
        image = base64.b64encode(save_figure(answer.figure, out / name)).decode()
        latex = (out / f"{name}.tex").read_text("utf-8")
        sections.append({"name": name, "image": image, "latex": latex, **answer._asdict()})
        print(f"({name[0]}) {answer.question}\n\n{answer.table.as_text()}\n", flush=True)
    template = Path(__file__).with_name("paper.html").read_text("utf-8")
    write_text(
        page := out / "index.html", TEMPLATES.from_string(template).render(sections=sections)
    )
    return page


if __name__ == "__main__":
    print("Wrote", write_paper(Path(sys.argv[1])))
