# ruff: noqa: RUF001
"""A synthetic ward in Chinese: no spaces between words, and digits and punctuation of either width."""

import numpy as np
import pandas as pd
import pytest

from codeagent_jupyter.shield.scan import FrameIndex, Scanner, classify
from tests.support.model_server import calls, says

FULL_WIDTH = {code: code + 0xFEE0 for code in range(33, 127)} | {32: 0x3000}
DISTRICTS = ["北京市朝阳区", "上海市黄浦区", "广东省深圳市福田区"]
DIAGNOSES = ["高血压", "2型糖尿病", "冠心病", "慢性阻塞性肺疾病"]


def ward(rows=400):
    rng = np.random.default_rng(3)

    def one_of(*choices):
        return [
            "".join(parts) for parts in zip(*(rng.choice(list(each), rows) for each in choices), strict=True)
        ]

    born = pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(0, 22_000, rows), "D")
    numbers = [str(number) for number in range(1, 300)]
    frame = pd.DataFrame(
        {
            "工号": np.arange(1, rows + 1),
            "姓名": one_of("王李刘陈杨黄赵", "伟芳娜敏静丽磊洋艳勇", ["", *"杰娟涛超秀霞刚桂英"]),
            "身份证号": [f"990101{day:%Y%m%d}{row:04}" for row, day in enumerate(born)],
            "手机号": rng.integers(12_000_000_000, 12_900_000_000, rows),
            "出生日期": [f"{day.year}年{day.month}月{day.day}日" for day in born],
            "住址": one_of(DISTRICTS, ["建国路", "人民路", "中山路"], numbers, "号", numbers, "室"),
            "年龄": 2025 - born.year,
            "性别": one_of("男女"),
            "诊断": one_of(DIAGNOSES),
            "病史": one_of(["既往有"], DIAGNOSES, ["多年，近"], numbers, ["天夜间咳嗽", "天头晕乏力"]),
            "收缩压": rng.normal(130, 15, rows).round(),
            "费用": rng.gamma(2, 3_000, rows).round(2),
        }
    )
    frame.loc[0, ["姓名", "出生日期", "住址"]] = ["高明", "1951年3月4日", "北京市朝阳区幸福路45号166室"]
    frame.loc[1, ["姓名", "诊断"]] = ["欧阳秀", "梅毒"]
    return frame


WARD = ward()
FIRST = WARD.iloc[0]
SCANNER = Scanner([FrameIndex.build("病人", WARD, classify(WARD, 5), 5)])


def test_columns_are_classed_by_their_chinese_names():
    classes = classify(WARD, 5)
    assert {name for name in classes if classes[name] == "identifier"} == {
        *("工号", "姓名", "身份证号", "手机号", "住址", "病史")
    }
    assert [classes[name] for name in ("出生日期", "年龄", "性别", "诊断")] == ["quasi-identifier"] * 4
    assert classes["收缩压"] == classes["费用"] == "measure"


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        *(
            (name, range(8), "identifier")
            for name in ("患者ID", "患者ＩＤ", "病案号", "消费者编号", "联系方式")
        ),
        *((name, WARD.姓名[:8], "identifier") for name in ("客户", "负责人", "患者姓名")),
        ("经手", WARD.姓名[:60], "identifier"),
        ("周岁", range(80), "quasi-identifier"),
        ("手机品牌", ["甲牌", "乙牌", "丙牌"], "quasi-identifier"),
        ("医生职称", ["主任", "副主任", "主治"], "quasi-identifier"),
        ("电话费", range(80), "measure"),
    ],
)
def test_columns_whose_values_repeat_are_classed_too(name, values, expected):
    assert classify(pd.DataFrame({name: [*values] * 10}), 5) == {name: expected}


@pytest.mark.parametrize("width", [{}, FULL_WIDTH], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("请问高明的血压", "请问[withheld: 病人.姓名]的血压"),
        ("请问高 明的血压", "请问[withheld: 病人.姓名]的血压"),
        ("患者欧阳秀今天出院", "患者[withheld: 病人.姓名]今天出院"),
        ("住在幸福路45号166室附近", "住在[withheld: 病人.住址]室附近"),
        ("住在北京市朝阳区幸福路45号的人", "住在北京市朝阳区[withheld: 病人.住址]的人"),
        (f"证件是{FIRST.身份证号}的人", "证件是[withheld: 病人.身份证号]的人"),
        (f"请拨{FIRST.手机号}找他", "请拨[withheld: 病人.手机号]找他"),
        ("生于1951年03月04日", "生于[withheld: 病人.出生日期]日"),
        ("生于1951-03-04的人", "生于[withheld: 病人.出生日期]的人"),
        ("有一例梅毒患者", "有一例[withheld: 病人.诊断]患者"),
        ("工号17的人", "工号[withheld: 病人.工号]的人"),
        ("工号为17、23的人", "工号为[withheld: 病人.工号]、[withheld: 病人.工号]的人"),
        (
            f"他{FIRST.年龄}岁，血压{FIRST.收缩压:.0f}，花了{FIRST.费用}元",
            "他[withheld: 病人.年龄]岁，血压[withheld: 病人.收缩压]，花了[withheld: 病人.费用]元",
        ),
    ],
)
def test_protected_values_are_found_inside_a_sentence(text, left, width):
    assert SCANNER.scan(text.translate(width), "prose").text == left


@pytest.mark.parametrize("width", [{}, FULL_WIDTH], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("national id", "11010519491231002X"),
        *(("phone", number) for number in ("13800138000", "138 0013 8000", "138-0013-8000", "16600000000")),
        *(
            ("phone", number)
            for number in ("+8613800138000", "8613800138000", "010-12345678", "(010)12345678")
        ),
        ("card", "6200 0000 0000 0000 000"),
        ("email", "li.lei@example.com"),
    ],
)
def test_unregistered_personal_data_is_found_inside_a_long_sentence(kind, value, width):
    before = "如有问题请联系" * 12
    scan = Scanner([]).scan(f"{before}{value.translate(width)}谢谢", "prose")
    assert scan.text == f"{before}[withheld: {kind}]谢谢"


@pytest.mark.parametrize(
    "text",
    [
        "共有400名患者，其中女性２０２人（50.5%），平均年龄为53.4岁。",
        "男性的费用更高，明显高于女性。",
        "北京市朝阳区人数最多，广东省深圳市福田区其次。",
        "慢性阻塞性肺疾病和2型糖尿病的费用相近。",
    ],
)
def test_sentences_about_groups_pass(text):
    assert SCANNER.scan(text, "prose").text == text


def test_rows_are_withheld():
    for text in (WARD.head().to_string(), WARD[["性别", "年龄", "收缩压", "费用"]].head().to_csv()):
        left = SCANNER.scan(text).text
        assert [value for value in ("高明", "梅毒", "多年", *map(str, WARD.费用[:5])) if value in left] == []


def test_a_turn_in_chinese_gets_figures_and_no_row(bench):
    bench.variables["病人"] = WARD
    assert "`身份证号`" in bench.command("protect 病人 --identifier 年龄，收缩压")
    bench.turn(
        calls("RunPython", code="病人.head(2)"),
        calls("Aggregate", name="病人", column="费用", by=["性别"]),
        says("完成。"),
        prompt="高明的费用比别人高吗？",
    )
    assert f"女 | {sum(WARD.性别 == '女')} |" in bench.server.tool_results()[-1]
    assert [
        value for value in ("高明", "欧阳秀", FIRST.身份证号) if value in str(bench.server.requests)
    ] == []
