"""The complaints job with no framework: 12 calls that each read ten complaints, and one that writes the report.

    otel-llm run --label plain -- python examples/complaints_plain.py

Every complaint is read for legal risk as it stands, so nothing depends on a summary. Unless OPENAI_BASE_URL is set,
the model is scripted.
"""

import os
import sys

from openai import OpenAI

import otel_llm
from otel_llm.demo import complaints
from otel_llm.demo.model import ScriptedModel


def weekly_report(url):
    client = OpenAI(base_url=url, api_key=os.getenv("OPENAI_API_KEY", "unused"))

    def ask(instructions, text):
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
        return (
            client.chat.completions.create(model=os.getenv("MODEL", "gpt-4o"), messages=messages)
            .choices[0]
            .message.content
        )

    with otel_llm.run("complaints"):
        notes = []
        for start in range(0, len(complaints.COMPLAINTS), 10):
            with otel_llm.agent("okuyucu"):
                notes.append(ask(complaints.READ_BATCH, "\n".join(complaints.COMPLAINTS[start : start + 10])))
        with otel_llm.agent("raporcu"):
            return ask(complaints.MERGE_NOTES, "\n".join(notes))


if __name__ == "__main__":
    with ScriptedModel(complaints.script) as scripted:
        if "OPENAI_BASE_URL" not in os.environ:
            print("The model is scripted; set OPENAI_BASE_URL to use a real one.", file=sys.stderr)
        print(weekly_report(os.getenv("OPENAI_BASE_URL", scripted.url)))
