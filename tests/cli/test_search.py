def test_list_and_inbox_search_order_and_count(cli):
    for name, amount in ("Zoë", 900), ("Zoltan", 1200), ("Ada", 1000):
        cli(f"run loans.py name={name} amount={amount} --key k{amount}")

    def keys(line):
        return [one["key"] for one in cli.json(line)]

    assert keys("list --text zo --order-by -amount") == ["k1200", "k900"]
    assert keys("list loans --where '$fields.amount >= 1000' --order-by amount") == ["k1000", "k1200"]
    assert keys("inbox mia --role manager --text ZOE") == ["k900"]
    assert (cli("list --text zo --count").out, cli.json("inbox mia --role manager --count")) == ("2\n", {"total": 3})
    first = cli("list --order-by -amount --limit 1")
    assert first.out.split()[-1] == "1200"
    after = first.err.partition("--after ")[2].partition(",")[0]
    assert keys(f"list --order-by -amount --after {after}") == ["k1000", "k900"]
    assert "'amount'" in cli("list --where '$fields.amont > 1'", 2).err
