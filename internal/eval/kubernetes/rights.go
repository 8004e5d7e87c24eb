package kubernetes

import "cmp"

const rbac = "rbac.authorization.k8s.io"

// rules are all that trials in pods take.
var rules = []object{
	{
		"apiGroups": []string{""}, "resources": []string{"pods"},
		"verbs": []string{"create", "get", "list", "watch", "delete"},
	},
	{"apiGroups": []string{""}, "resources": []string{"pods/exec"}, "verbs": []string{"create", "get"}},
	{"apiGroups": []string{""}, "resources": []string{"events"}, "verbs": []string{"list"}},
	{"apiGroups": []string{"networking.k8s.io"}, "resources": []string{"networkpolicies"}, "verbs": []string{"list"}},
	{
		"apiGroups": []string{"networking.k8s.io"}, "resources": []string{"networkpolicies"},
		"resourceNames": []string{"paddock-closed", "paddock-witness"}, "verbs": []string{"create", "get", "patch"},
	},
}

// rights returns the Job's account, and its role in each namespace of sandboxes.
func (j *Job) rights() (objects []any) {
	if j.Sandboxes == nil {
		return nil
	}
	account := object{"kind": "ServiceAccount", "name": j.Name}
	if j.Namespace != "" {
		account["namespace"] = j.Namespace
	}
	objects = append(objects,
		object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": j.metadata(j.Name, j.Namespace)})
	for _, namespace := range j.Sandboxes {
		metadata := j.metadata(j.Name, cmp.Or(namespace, j.Namespace))
		objects = append(objects,
			object{"apiVersion": rbac + "/v1", "kind": "Role", "metadata": metadata, "rules": rules},
			object{
				"apiVersion": rbac + "/v1", "kind": "RoleBinding", "metadata": metadata, "subjects": []object{account},
				"roleRef": object{"apiGroup": rbac, "kind": "Role", "name": j.Name},
			})
	}
	return objects
}
