# Steps that roll, trigger and wait for a Weir unit. The workflow's service account needs the role weir-orchestrator.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: weir
spec:
  templates:
    # Ends the open term, and gives its number. The term's rows are published later: follow this with `wait`.
    - name: roll
      inputs:
        parameters:
          - &pipeline {name: pipeline}
          - &unit {name: unit}
          - &namespace {name: namespace, default: "{{workflow.namespace}}"}
          - &timeout {name: timeout, default: "3600", description: Seconds until the step fails.}
          - &image {name: image, default: "alpine/kubectl:1.34.1", description: "Any image with kubectl, sh and sed."}
          - name: key
            default: "roll/{{workflow.uid}}"
            description: A unit rolls once for each key. To roll one unit twice in a workflow, give two keys.
          - {name: from-term, default: "", description: The term to end. The default is whichever is open.}
          - {name: min-rows, default: "", description: Refuse the roll if the term has fewer rows.}
          - {name: paths, default: "", description: "Globs, one a line. Refuse the roll if one matches no file."}
      outputs: &term
        parameters:
          - {name: term, valueFrom: {path: /tmp/term}}
      # Any step is safe to repeat, but status 65 means that repeating it would not help.
      retryStrategy: &retry
        limit: "3"
        retryPolicy: Always
        expression: lastRetry.exitCode != "65"
        backoff: {duration: 5s, factor: 2}
      script:
        image: "{{inputs.parameters.image}}"
        command: [sh]
        securityContext: &restricted
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        env:
          - {name: ACTION, value: roll}
          - &PIPELINE {name: PIPELINE, value: "{{inputs.parameters.pipeline}}"}
          - &UNIT {name: UNIT, value: "{{inputs.parameters.unit}}"}
          - &NAMESPACE {name: NAMESPACE, value: "{{inputs.parameters.namespace}}"}
          - &TIMEOUT {name: TIMEOUT, value: "{{inputs.parameters.timeout}}"}
          - &KEY {name: KEY, value: "{{inputs.parameters.key}}"}
          - {name: FROM_TERM, value: "{{inputs.parameters.from-term}}"}
          - {name: MIN_ROWS, value: "{{inputs.parameters.min-rows}}"}
          - {name: GLOBS, value: "{{inputs.parameters.paths}}"}
        source: &source |
          set -eu

          fail() { printf '%s.%s: %s\n' "$PIPELINE" "$UNIT" "$1" >&2; exit "${2:-65}"; }

          # Each prints the value $2 of the parameter $1 as JSON.
          number() {
            case $2 in '' | *[!0-9]* | 0?*) fail "$1 must be a whole number" ;; esac
            printf %s "$2"
          }
          string() {
            case $2 in '' | *[[:cntrl:]]*) fail "$1 must be one line of text" ;; esac
            printf '"%s"' "$(printf %s "$2" | sed 's/[\\"]/\\&/g')"
          }

          # Fails with kubectl's error $1.
          give_up() {
            case $1 in *'is invalid'* | *Forbidden* | *NotFound*) fail "$1" ;; *) fail "$1" 1 ;; esac
          }

          unit() { kubectl --namespace="$NAMESPACE" --cache-dir=/tmp/kubectl "$@" "pipelineunit/$PIPELINE.$UNIT"; }

          # Sets a variable for each field, all from one version of the status.
          look() {
            fields=''
            for field in phase lastFinishedTermId "$ACTION.key" \
              "$answer.key" "$answer.outcome" "$answer.termId" "$answer.message"; do
              fields="$fields{.status.$field}"'{"\n"}'
            done
            error=$(unit get --output=jsonpath="$fields" 2>&1 >/tmp/status) || give_up "$error"
            for variable in phase finished pending answered outcome term message; do
              IFS= read -r "$variable"
            done </tmp/status
          }

          pause() {
            [ "$phase" != Failed ] || fail "the unit has failed: $(unit get --output=jsonpath='{.status.message}')"
            [ "$(date +%s)" -lt "$deadline" ] || fail "$1 after $TIMEOUT s"
            sleep 1
          }

          # A step that gives up must not leave its request to take effect later.
          withdraw() {
            unit patch --subresource=status --type=json >/dev/null 2>&1 --patch="[
              {\"op\": \"test\", \"path\": \"/status/$ACTION/key\", \"value\": $key},
              {\"op\": \"remove\", \"path\": \"/status/$ACTION\"}]" || true
          }

          # Makes a request with the key and the JSON members $1, and waits for its answer.
          request() {
            key=$(string key "$KEY")
            patch="{\"status\": {\"$ACTION\": {\"key\": $key$1} } }"
            trap withdraw EXIT
            trap 'exit 143' INT TERM
            while :; do
              if error=$(unit patch --subresource=status --type=merge --patch="$patch" 2>&1); then
                look
                while [ "$pending" = "$KEY" ]; do pause "no answer"; look; done
                # The answer to another caller may have replaced this one. Asking again brings it back.
                [ "$answered" != "$KEY" ] || break
              else
                case $error in *'has not been answered'*) look ;; *) give_up "$error" ;; esac
              fi
              pause "another request is still in the way"
            done
            trap - EXIT
            [ "$outcome" != Refused ] || fail "refused: $message"
            printf '%s\n' "$message"
            printf %s "$term" >/tmp/term
          }

          seconds=$(number timeout "$TIMEOUT")
          deadline=$(($(date +%s) + seconds))
          answer=lastRoll
          case $ACTION in
            roll)
              from='' expect='' globs=''
              [ -z "$FROM_TERM" ] || from=", \"fromTermId\": $(number from-term "$FROM_TERM")"
              printf '%s\n' "$GLOBS" >/tmp/globs
              while IFS= read -r glob; do
                [ -z "$glob" ] || globs="${globs:+$globs, }$(string paths "$glob")"
              done </tmp/globs
              [ -z "$MIN_ROWS$globs" ] ||
                expect=", \"expect\": {\"paths\": [$globs], \"minRows\": $(number min-rows "${MIN_ROWS:-0}")}"
              request "$from$expect"
              ;;
            trigger)
              answer=lastTrigger
              request ''
              ;;
            wait)
              wanted=$(number term "$TERM_ID")
              look
              while :; do
                state=$(unit get --output=jsonpath="{.status.terms[?(@.id==$wanted)].state}" 2>/dev/null) || state=''
                [ "$state" != discarded ] || fail "term $wanted was discarded"
                [ "${finished:--1}" -lt "$wanted" ] || break
                pause "term $wanted is still unfinished"
                look
              done
              echo "term $wanted is finished"
              ;;
          esac

    # Has the unit's reader read once, and gives the term that takes the rows. A roll waits for the read.
    - name: trigger
      inputs:
        parameters:
          - *pipeline
          - *unit
          - *namespace
          - *timeout
          - *image
          - {name: key, default: "trigger/{{workflow.uid}}", description: A unit reads once for each key.}
      outputs: *term
      retryStrategy: *retry
      script:
        image: "{{inputs.parameters.image}}"
        command: [sh]
        securityContext: *restricted
        env: [{name: ACTION, value: trigger}, *PIPELINE, *UNIT, *NAMESPACE, *TIMEOUT, *KEY]
        source: *source

    # Ends when the term's rows are all published.
    - name: wait
      inputs:
        parameters: [*pipeline, *unit, *namespace, *timeout, *image, {name: term}]
      retryStrategy: *retry
      script:
        image: "{{inputs.parameters.image}}"
        command: [sh]
        securityContext: *restricted
        env:
          - {name: ACTION, value: wait}
          - *PIPELINE
          - *UNIT
          - *NAMESPACE
          - *TIMEOUT
          - {name: TERM_ID, value: "{{inputs.parameters.term}}"}
        source: *source
