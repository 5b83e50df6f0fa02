"""Writes the dashboards beside this file: `python deploy/grafana/dashboards.py`. Needs grafana-foundation-sdk."""

import json
from pathlib import Path
from urllib.parse import quote

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).with_name("dashboards")
SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
RUNS = 'service=~"$service", run_name=~"$run_name"'
AGENTS = f'{RUNS}, agent=~"$agent"'
CALLS = f'{AGENTS}, model=~"$model"'
RANGE = "$__range"


def grown(counter, by="", where=CALLS, window="$__interval"):
    """A counter's exact growth, first value and restarts included. deploy/prometheus/rules.yaml says how."""
    series = f'otel_llm:counter:by_process{{counter="{counter}", {where}}}'
    now = f"last_over_time({series}[{window}])"
    return f"sum by ({by}) ({now} - last_over_time({series}[1h] offset {window}) or {now})"


def share(part, whole, **options):
    """Zero where `part` has no series yet, and nothing where `whole` did not grow."""
    whole = grown(whole, **options)
    return f"({grown(part, **options)} or 0 * {whole}) / ({whole} > 0)"


def quantile(level, histogram, by):
    buckets = f"otel_llm_{histogram}_bucket{{{CALLS}}}"
    return f"histogram_quantile({level}, sum by (le, {by}) (rate({buckets}[$__rate_interval])))"


def query(expression, legend="", exemplars=False):
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).legend_format(legend).exemplar(exemplars)


def number(title, unit, expression):
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .unit(unit)
        .span(4)
        .height(4)
        .no_value("0")
        .color_mode(styles.BigValueColorMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(query(expression).instant().ref_id("A"))
    )


def graph(title, unit, *queries):
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).min(0).span(12).height(8).interval("1m")
    panel.legend(common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM))
    for name, each in zip("ABC", queries, strict=False):
        panel.with_target(each.range().ref_id(name))
    return panel


def bars(title, unit, *queries):
    stacked = common.StackingConfig().mode(styles.StackingMode.NORMAL)
    return graph(title, unit, *queries).draw_style(styles.GraphDrawStyle.BARS).fill_opacity(80).stacking(stacked)


def against_limit(title, histogram, gauge, by, where, legend):
    """The mean, which is exact. A quantile would be a guess within a bucket, and could show a healthy run as over."""
    mean = f"{grown(f'{histogram}_sum', by, where)} / ({grown(f'{histogram}_count', by, where)} > 0)"
    limit = f"max by ({by}) (otel_llm_{gauge}{{{where}}})"
    dashed = model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})
    plain = model.DynamicConfigValue("custom.showPoints", "never")
    return (
        graph(title, "short", query(mean, legend), query(limit, f"{legend} limit"))
        .description("The mean over those that ended in each interval. The dashed line is the limit.")
        .show_points(styles.VisibilityMode.ALWAYS)
        .point_size(8)
        .override_by_query("B", [dashed, plain])
    )


def flagged_runs():
    def link(title, start, parameter):
        text = quote(json.dumps(parameter, separators=(",", ":")), safe="")
        text = text.replace("RULE", "${__data.fields.rule}").replace(
            "SERVICE", "${__data.fields.service:percentencode}"
        )
        url = start + text.replace("FROM", "${__from}").replace("UNTIL", "${__to}")
        return dashboard.DashboardLink(title).url(url).target_blank(True)

    jaeger = "${jaeger:raw}/search?service=${__data.fields.service:percentencode}&start=${__from}000&end=${__to}000"
    traceql = '{resource.service.name="SERVICE" && span.otel_llm.flag.rule="RULE"}'
    search = {"refId": "A", "datasource": {"type": "tempo", "uid": "traces"}, "queryType": "traceql", "query": traceql}
    pane = {"datasource": "traces", "queries": [search], "range": {"from": "FROM", "to": "UNTIL"}}
    flags = grown("flags_total", "service, run_name, agent, rule", AGENTS, RANGE)
    tidy = {"excludeByName": {"Time": True}, "renameByName": {"Value": "flags"}}
    return (
        table.Panel()
        .title("Flagged runs")
        .description("Click a cell to list the traces with that flag.")
        .datasource(SOURCE)
        .span(12)
        .height(8)
        .with_target(query(f"{flags} > 0").instant().format(PromQueryFormat.TABLE).ref_id("A"))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=tidy))
        .data_links(
            [
                link("Traces in Jaeger", f"{jaeger}&tags=", {"otel_llm.flag.rule": "RULE"}),
                link("Traces in Tempo", "/explore?schemaVersion=1&panes=", {"a": pane}),
            ]
        )
    )


def board(name, *panels):
    built = (
        dashboard.Dashboard(f"LLM {name}")
        .uid(f"otel-llm-{name}")
        .tags(["otel-llm"])
        .time("now-6h", "now")
        .refresh("1m")
        .link(
            dashboard.DashboardLink("otel-llm")
            .type(model.DashboardLinkType.DASHBOARDS)
            .tags(["otel-llm"])
            .include_vars(True)
            .keep_time(True)
        )
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    )
    for label in ("service", "run_name", "agent", "model"):
        built.with_variable(
            dashboard.QueryVariable(label)
            .datasource(SOURCE)
            .query(f"label_values(otel_llm_attempts_total, {label})")
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .multi(True)
            .include_all(True)
            .all_value(".*")
            .current(model.VariableOption(text="All", value="$__all"))
        )
    for identifier, panel in enumerate(panels, 1):
        built.with_panel(panel.id(identifier))
    return built


def overview():
    panels = [
        number("Spend", "currencyUSD", grown("cost_usd_total", window=RANGE)),
        number("Calls", "short", grown("calls_total", window=RANGE)),
        number("Tokens", "short", grown("tokens_total", window=RANGE)),
        number("Input sent before", "short", grown("repeated_tokens_total", window=RANGE)),
        number("Input read from cache", "short", grown("cached_tokens_total", window=RANGE)),
        number("Failed calls", "percentunit", share("failed_calls_total", "calls_total", window=RANGE)),
    ]

    def by_agent_and_model(kind, title, unit, expression, legend="", **options):
        for by in ("agent", "model"):
            panels.append(kind(f"{title} by {by}", unit, query(expression(by), f"{{{{{by}}}}}{legend}", **options)))

    by_agent_and_model(bars, "Spend", "currencyUSD", lambda by: grown("cost_usd_total", by))
    by_agent_and_model(bars, "Tokens", "short", lambda by: grown("tokens_total", f"{by}, type"), " {{type}}")
    for title, name in ("Latency", "call_duration_seconds"), ("Time to first chunk", "time_to_first_chunk_seconds"):
        by_agent_and_model(graph, f"{title}, p95,", "s", lambda by, name=name: quantile(0.95, name, by), exemplars=True)
    by_agent_and_model(
        graph, "Failed calls", "percentunit", lambda by: share("failed_calls_total", "calls_total", by=by)
    )
    return board("overview", *panels)


def blow_ups():
    flags = query(f"sum by (rule) (otel_llm_flags_total{{{AGENTS}}})", "{{rule}}", exemplars=True)
    by, legend = "service, model", "{{service}} {{model}}"
    run, agent = "{{service}} {{run_name}}", "{{service}} {{run_name}} {{agent}}"
    return board(
        "blow-ups",
        flagged_runs(),
        graph("Flags since the processor started", "short", flags)
        .description("Each diamond is a flag. Hover over it for a link to its trace.")
        .line_interpolation(styles.LineInterpolation.STEP_AFTER),
        graph(
            "Retries, of all attempts", "percentunit", query(share("retries_total", "attempts_total", by=by), legend)
        ),
        bars("Failed attempts", "short", query(grown("failed_attempts_total", by), legend)),
        against_limit("Calls per run against budget", "run_calls", "run_max_calls", "service, run_name", RUNS, run),
        against_limit(
            "Iterations against max_iter",
            "agent_iterations",
            "agent_max_iter",
            "service, run_name, agent",
            AGENTS,
            agent,
        ),
        bars(
            "Requests to the processor",
            "short",
            query(grown("processor_requests_total", "outcome", 'job="otel-llm"'), "{{outcome}}"),
        ),
        graph("Open runs", "short", query("otel_llm_processor_open_runs", "{{instance}}")),
    ).with_variable(
        dashboard.TextBoxVariable("jaeger").label("Jaeger's address").default_value("http://127.0.0.1:16686")
    )


def rendered():
    encoder = JSONEncoder(sort_keys=True, indent=2)
    boards = {"overview.json": overview(), "blow-ups.json": blow_ups()}
    return {name: encoder.encode(each.build()) + "\n" for name, each in boards.items()}


if __name__ == "__main__":
    for name, text in rendered().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
