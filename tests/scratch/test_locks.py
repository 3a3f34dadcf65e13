import duckdb


def test_a_connection_that_is_left_open_does_not_keep_the_user_out(scratch):
    with duckdb.connect("shop.duckdb") as shop:
        shop.execute("create table sales as select 7 as amount")
    scratch("import duckdb\nshop = duckdb.connect('shop.duckdb', read_only=True)")
    assert scratch("shop.sql('from sales').fetchall()") == "[(7,)]"
    with duckdb.connect("shop.duckdb") as shop:
        shop.execute("insert into sales values (8)")
