// A Node program that knows nothing of us: one plain call and one streamed.
import { createRequire } from "node:module";

const { OpenAI } = createRequire(`${process.env.NODE_PACKAGES}/`)("openai");
const chat = new OpenAI().chat.completions;
const request = { model: "gpt-4o", messages: [{ role: "user", content: "Selam" }] };

console.log((await chat.create(request)).choices[0].message.content);
let said = "";
for await (const chunk of await chat.create({ ...request, stream: true, stream_options: { include_usage: true } })) {
  said += chunk.choices[0]?.delta.content ?? "";
}
console.log(said);
