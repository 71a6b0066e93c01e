#!/bin/sh
# Runs an example on simulated machines, through the real Pulumi CLI. Start it
# with `make demo`. All that it writes is under .demo/, Pulumi's state included.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
demo=$root/.demo

say() { printf '\n==> %s\n' "$*"; }

# is_simulator guards against a process ID that has been reused since.
is_simulator() { grep -qs talos-sim "/proc/$1/cmdline"; }

down() {
	pid=$(cat "$demo/sim.pid" 2>/dev/null || true)
	if [ -n "$pid" ] && is_simulator "$pid"; then
		kill "$pid"
		while is_simulator "$pid"; do sleep 0.1; done
	fi
	rm -rf "$demo"
}

start_simulator() {
	nohup "$root/bin/talos-sim" serve --dir "$demo/sim" --first-address 127.20.0.1 "$@" >"$demo/sim.log" 2>&1 &
	pid=$!
	echo "$pid" >"$demo/sim.pid"
	until [ -e "$demo/sim/ready" ]; do
		kill -0 "$pid" 2>/dev/null || { cat "$demo/sim.log" >&2; exit 1; }
		sleep 0.1
	done
}

# write_env keeps the demo apart from the user's own Pulumi account, plugins and proxy.
write_env() {
	plugin=$demo/home/plugins/resource-talos-native-v0.1.0
	mkdir -p "$plugin" "$demo/state"
	ln -s "$root/bin/pulumi-resource-talos-native" "$plugin/"
	cat >"$demo/env" <<-END
		export PATH="$root/bin:\$PATH"
		export PULUMI_HOME="$demo/home" PULUMI_BACKEND_URL="file://$demo/state" PULUMI_CONFIG_PASSPHRASE=demo
		export PULUMI_SKIP_UPDATE_CHECK=true PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true PULUMI_IGNORE_AMBIENT_PLUGINS=true
		export KUBECONFIG="$demo/kubeconfig" TALOSCONFIG="$demo/talosconfig"
		export NO_PROXY="127.0.0.0/8\${NO_PROXY:+,\$NO_PROXY}"
		unset TALOS_NATIVE_PROXY
	END
}

# control_plane prints the address of the first, second or third one.
control_plane() {
	pulumi stack export | nodetable |
		awk '/^Role/ { split($0, role) } /^Address/ { for (i = 2; i <= NF; i++) if (role[i] == "controlplane") print $i }' | sed -n "$1p"
}

up() {
	example=$1
	[ -f "$root/examples/$example/Pulumi.yaml" ] || { echo "There is no example named $example under examples/." >&2; exit 1; }
	down
	trap down EXIT
	trap 'exit 130' INT TERM
	(umask 077 && mkdir "$demo")
	cp -R "$root/examples/$example" "$demo/program"
	cd "$demo/program"
	write_env
	# shellcheck source=/dev/null
	. "$demo/env"

	if [ "$example" = hetzner ]; then
		say "Starting a fake Hetzner Cloud project, whose servers are simulated Talos machines"
		start_simulator --hetzner
		sed 's/^/export /' "$demo/sim/env" >>"$demo/env"
		# shellcheck source=/dev/null
		. "$demo/env"
	else
		say "Starting five simulated Talos machines in maintenance mode, from 127.20.0.1"
		start_simulator --machines 5
	fi

	say "pulumi up (examples/$example)"
	pulumi stack init demo >/dev/null
	pulumi config set deletionProtection false
	pulumi up --yes --suppress-outputs

	say "The nodes, from nodeStatus in the stack's state"
	pulumi stack export | nodetable

	if [ -z "${KEEP:-}" ] || [ "$KEEP" = 0 ]; then
		say "pulumi destroy"
		pulumi destroy --yes --skip-preview --suppress-outputs
		if [ "$example" = hetzner ]; then
			say "What the project still holds"
			talos-sim status --dir "$demo/sim" | sed -n '/"cloud"/,/}/p'
		fi
		say "Done. \`make demo KEEP=1\` leaves the cluster up."
		return
	fi
	umask 077
	pulumi stack output kubeconfig --show-secrets >"$KUBECONFIG"
	pulumi stack output talosconfig --show-secrets >"$TALOSCONFIG"
	trap - EXIT
	first=127.20.0.1 second=127.20.0.2
	if [ "$example" = hetzner ]; then
		first=$(control_plane 1) second=$(control_plane 2)
	fi
	say "The simulated cluster is still up. With your own kubectl and talosctl:"
	cat <<-END

		  . .demo/env
		  kubectl get nodes
		  talosctl --nodes $first etcd members
		  talos-sim do --dir .demo/sim power-off $second
		  pulumi -C .demo/program refresh --yes

		Edit .demo/program/Pulumi.yaml and run \`pulumi -C .demo/program up\` to change it.
		\`make demo-down\` stops it.
	END
}

case ${1:-} in
up) up "${2:-yaml}" ;;
down) down ;;
*) echo "usage: $0 up [EXAMPLE] | down" >&2; exit 2 ;;
esac
