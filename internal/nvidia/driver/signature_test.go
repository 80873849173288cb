package driver

import (
	"reflect"
	"testing"
)

func TestParameterSizes(t *testing.T) {
	const ptx = `
.func (.param .b32 result) helper(.param .b64 x) {}
.visible .entry mixed(
	.param .u64 .ptr .align 16 mixed_param_0,
	.param .f32 mixed_param_1,
	.param .align 8 .b8 mixed_param_2[24],
	.param .u8 mixed_param_3
)
{ .param .b64 param0; }
.visible .entry bare()
{}`
	want := map[string][]int{"mixed": {8, 4, 24, 1}, "bare": nil}
	if got := parameterSizes(ptx); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
