package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/reroot-project/reroot/kubelet"
)

// Values are the chart's values, as a Helm values file holds them.
type Values map[string]any

// ParseValues reads a values file. Unlike Helm it refuses what would be ignored,
// or would only fail once the pods start.
func ParseValues(text []byte) (Values, error) {
	text, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, err
	}
	v := Values{}
	if string(text) != "null" && json.Unmarshal(text, &v) != nil {
		return nil, errors.New("it must hold keys and values")
	}
	_, err = v.overDefaults()
	return v, err
}

// ForOneNode returns v without the disruption budget, which would keep a cluster's only
// node from being drained, and with no more replicas than it has ports for. What v asks for stays.
func (v Values) ForOneNode() Values {
	webhook := map[string]any{"disruptionBudget": false}
	if on, _ := v.HostNetwork(); on {
		webhook["replicas"] = 1.0
	}
	maps.Copy(webhook, v.webhook())
	return v.withWebhook(webhook)
}

// HostNetwork returns the value webhook.hostNetwork, and whether v has it.
func (v Values) HostNetwork() (on, given bool) {
	on, given = v.webhook()["hostNetwork"].(bool)
	return on, given
}

// WithHostNetwork returns v with the value webhook.hostNetwork set.
func (v Values) WithHostNetwork(on bool) Values {
	webhook := map[string]any{}
	maps.Copy(webhook, v.webhook())
	webhook["hostNetwork"] = on
	return v.withWebhook(webhook)
}

func (v Values) webhook() map[string]any {
	webhook, _ := v["webhook"].(map[string]any)
	return webhook
}

func (v Values) withWebhook(webhook map[string]any) Values {
	v = maps.Clone(v)
	v["webhook"] = webhook
	return v
}

func (v Values) overDefaults() (map[string]any, error) {
	text, err := files{}.Get("values.yaml")
	if err != nil {
		return nil, err
	}
	var values map[string]any
	if err := yaml.Unmarshal([]byte(text), &values); err != nil {
		return nil, err
	}
	if err := overlay(values, v, "", false); err != nil {
		return nil, err
	}
	if webhook := Values(values).webhook(); webhook["hostPort"] == webhook["hostMetricsPort"] {
		return nil, errors.New("the values webhook.hostPort and webhook.hostMetricsPort must differ")
	}
	return values, nil
}

// overlay merges as Helm does: maps key by key, and null removes a key. The
// keys of an open map are Kubernetes' or the user's, not the chart's.
func overlay(values, given map[string]any, prefix string, open bool) error {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		old, known := values[key]
		value, name := given[key], prefix+key
		below, isMap := old.(map[string]any)
		opens := open || key == "resources" || key == "nodeSelector"
		switch {
		case !open && !known:
			return fmt.Errorf("the chart has no value %s; beside it are %s", name, strings.Join(slices.Sorted(maps.Keys(values)), ", "))
		case value == nil && open:
			delete(values, key)
		case (!open || isMap) && reflect.TypeOf(value) != reflect.TypeOf(old):
			return fmt.Errorf("the value %s must be %s", name, describe(old))
		case isMap:
			if err := overlay(below, value.(map[string]any), name+".", opens); err != nil {
				return err
			}
		default:
			if err := check(name, value); err != nil {
				return fmt.Errorf("the value %s: %w", name, err)
			}
			values[key] = value
		}
	}
	return nil
}

func check(name string, value any) error {
	switch name {
	case "from":
		for _, root := range value.([]any) {
			if _, err := kubelet.ForRoot(fmt.Sprint(root)); err != nil {
				return err
			}
		}
	case "webhook.hostPort", "webhook.hostMetricsPort":
		if port := value.(float64); port < 1024 || port > 65535 || port != float64(int(port)) {
			return errors.New("it must be a port from 1024 to 65535, since the webhook does not run as root")
		}
	case "webhook.gateTimeout", "webhook.certificateLifetime":
		d, err := time.ParseDuration(value.(string))
		if err == nil && d < 10*time.Second {
			return errors.New("it must be at least 10s")
		}
		return err
	}
	return nil
}

func describe(value any) string {
	switch value.(type) {
	case bool:
		return "true or false"
	case float64:
		return "a number"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return "a string"
}
