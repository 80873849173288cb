package chattemplate

import "testing"

func TestAHistoryIsAdaptedOnlyForATemplateThatWouldRefuseOrLoseIt(t *testing.T) {
	const (
		messages = `[{"role":"system","content":"s"},{"role":"user","content":"u"},{"role":"user","content":"v"},
			{"role":"assistant","content":"p","tool_calls":[{"id":"1","function":{"arguments":{"a":"x"}}},{"id":"2","function":{"arguments":{"a":"y"}}}]},
			{"role":"tool","tool_call_id":"2","content":"Y"},{"role":"tool","tool_call_id":"1","content":"X"},
			{"role":"user","content":"w"},{"role":"assistant","content":"z"}]`
		each  = `{% for m in messages %}`
		calls = `{% for c in m.tool_calls %}({{ c.function.arguments.a }}){% endfor %}`
		shows = `{{ m.content }}` + calls + `;{% endfor %}`
	)
	refuseAfter := func(role string) string {
		return `{% if m.role == 'user' and not loop.first and messages[loop.index0 - 1].role == '` + role + `' %}{{ raise_exception('no') }}{% endif %}`
	}
	for _, test := range []struct{ name, source, want string }{
		{"takes all", each + shows, "s;u;v;p(x)(y);Y;X;w;z;"},
		{"refuses two users", each + refuseAfter("user") + shows, "s;u\n\nv;p(x)(y);Y;X;w;z;"},
		{"refuses a user after a tool", each + refuseAfter("tool") + shows, "s;u;v;p(x)(y);Y;X\n\nw;z;"},
		{"shows one call", each + `{{ m.content }}{% if m.tool_calls %}({{ m.tool_calls[0].function.arguments.a }}){% endif %};{% endfor %}`, "s;u;v;p(x);X;(y);Y;w;z;"},
		{
			"takes arguments only as text",
			each + `{{ m.content }}{% for c in m.tool_calls %}{{ '=' + c.function.arguments }}{% endfor %};{% endfor %}`,
			`s;u;v;p={"a": "x"}={"a": "y"};Y;X;w;z;`,
		},
		{"shows the system only before a question", `{% for m in messages if m.role != 'system' or messages[-1].role == 'user' %}` + shows, "u;v;p(x)(y);Y;X;s\n\nw;z;"},
		{
			"puts a preamble last",
			each + `{{ m.thinking }}{{ m.content if not m.tool_calls }}` + calls + `;{% endfor %}{% for m in messages if m.tool_calls %}{{ m.content }}{% endfor %}`,
			"s;u;v;p(x)(y);Y;X;w;z;",
		},
	} {
		if got, err := render(test.source, Input{Messages: []byte(messages)}); err != nil || got != test.want {
			t.Errorf("a template that %s gave %q and %v, want %q", test.name, got, err, test.want)
		}
	}
}

func TestIDsNameTheirFunctionsOnlyForATemplateThatShowsNoOtherName(t *testing.T) {
	const messages = `[{"role":"user","content":"u"},
		{"role":"assistant","content":"","tool_calls":[{"id":"A","function":{"name":"f","arguments":{"a":1}}},{"id":"B","function":{"name":"g","arguments":{"a":2}}}]},
		{"role":"tool","tool_call_id":"B","content":"x"},{"role":"tool","tool_call_id":"A","content":"y"},
		{"role":"assistant","content":"","tool_calls":[{"function":{"name":"f","arguments":{"a":3}}}]},{"role":"tool","content":"z"}]`
	for call, want := range map[string]string{
		`{{ c.id }} {{ c.function.arguments.a }}`:            "u;(functions.f:0 1)(functions.g:1 2);functions.g:1x;functions.f:0y;(functions.f:2 3);functions.f:2z;",
		`{{ c.function.name }} {{ c.function.arguments.a }}`: "u;(f 1)(g 2);Bx;Ay;(f 3);z;",
		``: "u;()();Bx;Ay;();z;",
	} {
		source := `{% for m in messages %}{{ m.tool_call_id }}{{ m.content }}{% for c in m.tool_calls %}(` + call + `){% endfor %};{% endfor %}`
		if got, err := render(source, Input{Messages: []byte(messages)}); err != nil || got != want {
			t.Errorf("calls shown as %q gave %q and %v, want %q", call, got, err, want)
		}
	}
}

func TestJoinedMessagesKeepTheFormOfTheirContent(t *testing.T) {
	const source = `{{ raise_exception('no') if messages | length > 1 }}{{ messages[0].content[0].text }}`
	const user = `{"role":"user","content":[{"type":"text","text":"a"}]}`
	if got, err := render(source, Input{Messages: []byte("[" + user + "," + user + "]")}); err != nil || got != "a\n\na" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestOnlyKimiSeesToolsWithSortedKeys(t *testing.T) {
	const tools = `[{"z": [{"b": 1, "a": 2}], "y": 3}]`
	for class, want := range map[string]string{"TikTokenTokenizer": `[{"y": 3, "z": [{"a": 2, "b": 1}]}]`, "Qwen2Tokenizer": tools} {
		template, err := Load(map[string][]byte{"tokenizer_config.json": []byte(`{"tokenizer_class": "` + class + `", "chat_template": "{{ tools | tojson }}"}`)})
		if err != nil {
			t.Fatal(err)
		}
		got, err := template.Render(Input{Messages: []byte(`[{"role": "user", "content": "a"}]`), Tools: []byte(tools)})
		if err != nil || got != want {
			t.Errorf("%s: got %s and %v, want %s", class, got, err, want)
		}
	}
}
