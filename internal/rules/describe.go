package rules

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reroot-project/reroot/internal/object"
)

// describe names the field at a path, as in `mountPath in container "driver"`.
func (p *pod) describe(at object.Path) string {
	if len(at) < 3 {
		return "the " + at[0]
	}
	owner, field := p.spec.Str(at[0], at[1], "name"), at[2]
	switch last := at[len(at)-1]; {
	case at[0] == "volumes" && last == "type":
		return fmt.Sprintf("the type of volume %q", owner)
	case at[0] == "volumes":
		return fmt.Sprintf("the hostPath of volume %q", owner)
	case field == "env" && last == "value":
		field = p.spec.Str(at[:len(at)-1].Key("name")...)
	case field == "volumeMounts" && len(at) == 5:
		field = "the " + last
	case field == "args" && last != object.End:
		field = "an argument"
	default:
		field = "the " + field
	}
	return fmt.Sprintf("%s in container %q", field, owner)
}

func (p *pod) describeEdit(op object.Op) string {
	old := p.spec.Str(op.Path...)
	switch {
	case op.Value.Kind != object.String || op.Path[len(op.Path)-1] == object.End:
		return fmt.Sprintf("add %s to %s", op.Value.AppendJSON(nil), p.describe(op.Path))
	case strings.Contains(old, "\n") || len(op.Value.Text) > 200:
		return fmt.Sprintf("change the kubelet's paths in %s", p.describe(op.Path))
	}
	return fmt.Sprintf("set %s to %s", p.describe(op.Path), cmp.Or(op.Value.Text, `""`))
}
