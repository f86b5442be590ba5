"""Flag promising leads for sales: each at most once a week, and never one that a person has dismissed.

    python examples/lead_scorer.py LEADS.csv [--days 7]

The file has the columns company, employees and visits. Each flag comes with the command that dismisses it.
"""

import argparse
import csv
from datetime import timedelta

import decklog


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("leads", type=argparse.FileType(encoding="utf-8-sig", errors="replace"))
    parser.add_argument("--days", type=float, default=7, help="how long until a lead may be flagged again")
    options = parser.parse_args()
    try:
        leads = [(row["company"], int(row["employees"]), int(row["visits"])) for row in csv.DictReader(options.leads)]
    except (KeyError, TypeError, ValueError) as error:
        parser.error(f"each row needs a company, and whole numbers of employees and visits ({error})")

    with decklog.open() as store:
        said = store.agent("leads").said
        for company, employees, visits in leads:
            if employees < 50 or visits < 3:
                continue
            text = f"{company} has {employees} employees and visited the pricing page {visits} times."
            try:
                entry = said.reserve(text, key=f"lead:{company.casefold()}", within=timedelta(days=options.days))
            except decklog.Repeated as held:
                print(f"held     {company!r}\n         {held.verdict.reason}")
            else:
                print(f"flagged  {text!r}\n         decklog dismiss {entry.id} --agent leads --reason 'Not a fit'")


if __name__ == "__main__":
    main()
