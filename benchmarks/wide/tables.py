"""Figures as Markdown tables."""


def show(title, table):
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, row in table.items():
        cells = [f"{row[c]:,.{0 if row[c] >= 100 else 1 if row[c] >= 10 else 2}f}" if c in row else "" for c in columns]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
