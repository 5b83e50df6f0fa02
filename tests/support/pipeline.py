"""The real Collector, processor, Prometheus and Alertmanager, on loopback and from the shipped configurations."""

import json
import random
import re
import secrets
import socket
import threading
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support.otlp import Receiver
from tests.support.programs import BIN, ROOT, accepts, eventually, find, free_port, get_json, serving

CONFIGS, DEPLOY = ROOT / "collector_config", ROOT / "deploy"
TOKEN = secrets.token_hex(16)


def load(path):
    return yaml.safe_load(path.read_text())


def dump(path, content):
    path.write_text(yaml.safe_dump(content))
    return path


def metric(address, name, label=""):
    """The sum of a metric's series, of those whose labels hold the text `label`."""
    request = urllib.request.Request(f"http://{address}/metrics", headers={"authorization": f"Bearer {TOKEN}"})
    with urllib.request.urlopen(request, timeout=30) as response:
        found = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", response.read().decode(), re.MULTILINE)
    return sum(float(value) for labels, value in found if label in labels)


class Server(ExitStack):
    """A program that can be killed, and started again on the same ports."""

    def __init__(self, command, ports, log, **environ):
        super().__init__()
        self._command, self._ports, self._log, self._environ = command, ports, log, environ

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.start()
            on_failure.pop_all()
        return self

    def start(self):
        self._process = self.enter_context(serving(self._command, self._ports[0], self._log, **self._environ))
        eventually(lambda: all(map(accepts, self._ports)))

    def kill(self):
        self._process.kill()
        self._process.wait()


class Processor(Server):
    def __init__(self, folder, forward, **environ):
        ports = free_port(), free_port()
        self.http, self.grpc = (f"127.0.0.1:{port}" for port in ports)
        command = [BIN / "otel-llm", "serve", "--http", self.http, "--grpc", self.grpc, "--forward", forward]
        environ = {"OTEL_LLM_BUDGETS": str(DEPLOY / "budgets.yaml")} | environ
        super().__init__(command, ports, folder / f"processor-{ports[0]}.log", OTEL_LLM_TOKEN=TOKEN, **environ)


@contextmanager
def pipeline(folder, config, budgets=(), **environ):
    """A Collector running the named file of collector_config/ as it is, and its processor."""
    ports = {f"COLLECTOR_{name}_PORT": free_port() for name in ("HEALTH", "GRPC", "HTTP", "RETURN", "METRICS")}
    _, _, http, back, metrics = (f"127.0.0.1:{port}" for port in ports.values())
    command = [find("otelcol"), "--config", CONFIGS / config]
    with Processor(folder, f"grpc://{back}", **dict(budgets)) as processor:
        environ |= {name: str(port) for name, port in ports.items()}
        environ |= {"OTEL_LLM_ENDPOINT": processor.grpc, "OTEL_LLM_TOKEN": TOKEN}
        environ["COLLECTOR_QUEUE_DIR"] = str(folder / "queue")
        with Server(command, list(ports.values()), folder / "collector.log", **environ) as collector:
            yield SimpleNamespace(collector=collector, processor=processor, http=http, metrics=metrics)


@contextmanager
def monitoring(folder, running):
    """Prometheus and Alertmanager. Neither reads variables, so addresses and intervals are changed in a copy."""
    ports = free_port(), free_port()
    prometheus, alertmanager = (f"127.0.0.1:{port}" for port in ports)

    scraping = load(DEPLOY / "prometheus" / "prometheus.yaml")
    scraping["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    scraping["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in scraping["rule_files"]]
    ours, collectors = scraping["scrape_configs"]
    (folder / "token").write_text(TOKEN)
    ours["authorization"]["credentials_file"] = str(folder / "token")
    ours["static_configs"] = [{"targets": [running.processor.http]}]
    collectors["static_configs"] = [{"targets": [running.metrics]}]
    scraping["alerting"]["alertmanagers"] = [{"static_configs": [{"targets": [alertmanager]}]}]

    def ask(path, **parameters):
        return get_json(f"http://{prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")["data"]

    def values(expression):
        return [float(series["value"][1]) for series in ask("query", query=expression)["result"]]

    with ExitStack() as stack:
        webhook = stack.enter_context(Receiver())
        routing = load(DEPLOY / "alertmanager" / "alertmanager.yaml")
        routing["route"] |= {"group_wait": "0s", "group_interval": "1s"}
        routing["receivers"][0]["webhook_configs"] = [{"url": webhook.url}]
        for name, config, port, options in (
            ("alertmanager", routing, ports[1], ["--cluster.listen-address=", "--storage.path"]),
            ("prometheus", scraping, ports[0], ["--enable-feature=exemplar-storage", "--storage.tsdb.path"]),
        ):
            command = [find(name), "--config.file", dump(folder / f"{name}.yaml", config)]
            command += [f"--web.listen-address=127.0.0.1:{port}", *options, folder / name]
            stack.enter_context(serving(command, port, folder / f"{name}.log"))
        eventually(lambda: values("up") == [1, 1])
        yield SimpleNamespace(
            ask=ask,
            values=values,
            alerts=lambda: [alert for body in list(webhook.bodies) for alert in json.loads(body)["alerts"]],
        )


class Link:
    """A TCP relay to a loopback address, which can be cut and restored."""

    def __init__(self, address):
        self._target, self._port = int(address.rpartition(":")[2]), free_port()
        self.address = f"127.0.0.1:{self._port}"
        self._sockets, self._lock = [], threading.Lock()
        self.up, self.turned_away = True, 0

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", self._port))
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        with self._lock:
            self.up = False
            while self._sockets:
                with self._sockets.pop() as connection, suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def restore(self):
        self.up = True

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                with self._lock:
                    if not self.up:
                        self.turned_away += 1
                        near.close()
                        continue
                    far = socket.create_connection(("127.0.0.1", self._target))
                    self._sockets += [near, far]
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    @staticmethod
    def _copy(source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def agent_run(calls, *, failing=False, prompt=""):
    """One trace as another instrumentation would report it: its calls, then their agent, which is the root."""
    trace, root, start = random.randbytes(16), random.randbytes(8), time.time_ns() - 10**9

    def span(name, attributes, **fields):
        pairs = [
            {"key": key, "value": {"int_value" if isinstance(value, int) else "string_value": value}}
            for key, value in attributes.items()
        ]
        return Span(trace_id=trace, name=name, attributes=pairs, **fields)

    call = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "gpt-4o"}
    call |= {"error.type": "500"} if failing else {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    call |= {"gen_ai.prompt": prompt} if prompt else {}
    spans = [span("chat gpt-4o", call, parent_span_id=root, status={"code": 2 * failing}) for _ in range(calls)]
    for number, each in enumerate(spans):
        each.span_id = random.randbytes(8)
        each.start_time_unix_nano = start + number * 1000
        each.end_time_unix_nano = each.start_time_unix_nano + 900
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "writer"}
    times = {"start_time_unix_nano": start, "end_time_unix_nano": start + calls * 1000}
    return [*spans, span("invoke_agent writer", agent, span_id=root, **times)]


def send(address, spans, service="batch"):
    resource = {"attributes": [{"key": "service.name", "value": {"string_value": service}}]}
    body = ExportTraceServiceRequest(resource_spans=[{"resource": resource, "scope_spans": [{"spans": spans}]}])
    headers = {"content-type": "application/x-protobuf", "authorization": f"Bearer {TOKEN}"}
    request = urllib.request.Request(f"http://{address}/v1/traces", body.SerializeToString(), headers)
    urllib.request.urlopen(request, timeout=60).close()
