import json

import pytest

PROGRAM = """
    import json, sys, decklog
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    desk = decklog.open(sys.argv[1]).agent("desk")
    worker = decklog.Worker(desk)

    def decline(iban):
        raise ValueError(f"No account {iban}")

    def plain(run):
        run.step("price", dict, args={"iban": "DE-secret"})
        run.effect("refund:1", decline, args={"iban": "DE-secret"})

    async def awaited(run):
        await run.step("price", dict, args={"iban": "DE-secret"})
        await run.effect("refund:1", decline, args={"iban": "DE-secret"})

    worker.task("job")(globals()[sys.argv[2]])
    desk.subject("acme").runs.create("job:1", input="DE-secret")
    worker.run(until_idle=True)
    print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
"""


@pytest.mark.parametrize("task", ["plain", "awaited"])
def test_steps_and_effects_are_spans_of_their_attempt_and_hold_no_arguments(children, sqlite_url, task):
    printed = children.python(PROGRAM, sqlite_url, task).output()

    step, effect, attempt = json.loads(printed)
    assert [span["name"] for span in (step, effect, attempt)] == ["step price", "effect refund", "attempt job"]
    assert step["parent_id"] == effect["parent_id"] == attempt["context"]["span_id"]
    assert effect["status"]["status_code"] == "ERROR"
    assert effect["attributes"] == {
        "decklog.agent": "desk",
        "decklog.subject": "acme",
        "decklog.key": "refund:1",
        "error.type": "ValueError",
    }
    assert "secret" not in printed


def test_arguments_are_in_spans_on_request(children, sqlite_url):
    step, *_ = json.loads(children.python(PROGRAM, sqlite_url, "plain", env={"DECKLOG_TRACE_ARGS": "1"}).output())
    assert step["attributes"]["decklog.args"] == '{"iban":"DE-secret"}'
