// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "container.hpp"

#include <cstdlib>

#include "tools/vext/files.hpp"

namespace vext::tool {
namespace {

Container like_docker(const char *name, Fix make_profile)
{
	const auto run = [&](const char *option) {
		return std::string(name) + " run " + option + " ...";
	};
	return {name,
		std::move(make_profile),
		{"and start the container with it", run("--security-opt seccomp=vext.json")},
		{"in a container, start it with the device", run("--device /dev/ummunotify")},
		{"in a container, load it on the host and pass it in",
		 run("-v /run/verbs-ext/bpf:/run/verbs-ext/bpf:ro")},
		{"in a container", run("--ulimit memlock=-1")}};
}

Container docker()
{
	return like_docker(
		"docker",
		{"for Docker, make a profile on the host from seccomp/default.json of github.com/moby/profiles",
		 "vext seccomp default.json >vext.json"});
}

Container podman()
{
	return like_docker("podman",
			   {"for Podman, make a profile on the host",
			    "vext seccomp /usr/share/containers/seccomp.json >vext.json"});
}

Container apptainer()
{
	return {"apptainer",
		{"Apptainer has no filter unless it is given one; add to that one on the host",
		 "vext seccomp PROFILE >vext.json"},
		{"and start the container with it",
		 "apptainer exec --security seccomp:vext.json ..."},
		{"in a container, start it with the device",
		 "apptainer exec --bind /dev/ummunotify ..."},
		{"in a container, load it on the host and pass it in",
		 "apptainer exec --bind /run/verbs-ext/bpf:/run/verbs-ext/bpf:ro ..."},
		{"a container has the limit of the shell that starts it", ""}};
}

Container kubernetes()
{
	return {"kubernetes",
		{"for Kubernetes, make a profile from this container's, on its node",
		 "crictl inspect CONTAINER | jq .info.runtimeSpec.linux.seccomp | vext seccomp - >vext.json"},
		{"put it in /var/lib/kubelet/seccomp on each node, and give the pod's securityContext "
		 "\"seccompProfile: {type: Localhost, localhostProfile: vext.json}\"",
		 ""},
		{"in a pod, have a device plugin pass in /dev/ummunotify", ""},
		{"in a pod, load it on the node and mount /run/verbs-ext/bpf as a read-only hostPath volume",
		 ""},
		{"in a pod, add IPC_LOCK to the container's capabilities, or raise the limit of the node's runtime",
		 ""}};
}

} // namespace

// The order matters: Apptainer may run in any other, and a pod has the signs of its runtime too.
Container find_container()
{
	const char *variable = secure_getenv("container");
	const std::string_view named = variable ? variable : "";
	if (secure_getenv("APPTAINER_CONTAINER") || secure_getenv("SINGULARITY_CONTAINER"))
		return apptainer();
	if (secure_getenv("KUBERNETES_SERVICE_HOST"))
		return kubernetes();
	if (named == "podman" || exists("/run/.containerenv"))
		return podman();
	if (named == "docker" || exists("/.dockerenv"))
		return docker();
	Container unknown = docker();
	unknown.name = nullptr;
	return unknown;
}

} // namespace vext::tool
