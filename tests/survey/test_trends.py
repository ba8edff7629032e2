import pandas
from matplotlib.figure import Figure

from geoppd.survey.trends import plot_trends, trend_points

COUNTS = pandas.DataFrame(
    [
        ("cape", "$a^", "2021-01-05", 100, 1.0),
        ("cape", "$a^", "2022-01-05", 30, 0.4),
        ("cape", "$a^", "2022-01-05", 50, 0.6),
        ("cape", "$a^", "2023-01-05", None, 0.0),
        ("cape", "$a^", "2024", 20, 0.5),
        ("cape", "$a^", "2025-01-05", 60, 1.0),
        ("cape", "$a^", "2025-01-05", 70, 1.0),
        ("cape", "$a^", None, 999, 1.0),
    ],
    columns=["site", "zone", "date", "count", "share_imaged"],
)


def test_parts_are_added_and_repeat_flights_are_not():
    points = trend_points(COUNTS)
    assert points["count"].tolist() == [100, 80, 20, 60, 70]
    assert points["partial"].tolist() == [False, False, True, False, False]


def test_the_line_skips_what_was_not_wholly_flown():
    figure = Figure()
    ax = plot_trends(COUNTS, figure.add_subplot())
    figure.draw_without_rendering()
    assert ax.lines[0].get_ydata().tolist() == [100, 80, 65]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a^", "partly imaged"]
