import { Button, Center, Group, Modal, Paper, Stack, TextInput, Title } from "@mantine/core";
import { useSession } from "../api/session";
import { Problem } from "../ui/Problem";
import { Prose } from "../ui/Prose";
import logo from "./logo.svg";

function signIn(form: FormData) {
  const field = (name: string) => String(form.get(name)).trim();
  useSession.setState({ token: field("token"), namespace: field("namespace"), isRefused: false });
}

function TokenForm() {
  const namespace = useSession((session) => session.namespace);
  return (
    <form action={signIn}>
      <Stack>
        <TextInput
          name="token"
          type="password"
          label="Token"
          autoComplete="off"
          pattern="\s*[!-~]+\s*"
          required
          withAsterisk={false}
          autoFocus
          data-autofocus
          description={
            <Prose>
              {"`weir serve` prints one. On a cluster, use one of Kubernetes: `kubectl create token NAME`."}
            </Prose>
          }
        />
        <TextInput name="namespace" label="Namespace" placeholder="The server's own" defaultValue={namespace} />
        <Button type="submit" size="sm">
          Sign in
        </Button>
      </Stack>
    </form>
  );
}

export function SignIn() {
  return (
    <Center component="main" h="90dvh">
      <Paper withBorder p="xl" w={400}>
        <Group gap="sm" mb="lg">
          <img src={logo} alt="" width={32} height={32} />
          <Title>Sign in to Weir</Title>
        </Group>
        <TokenForm />
      </Paper>
    </Center>
  );
}

/** It lies over the page, so that what was being done there stays as it is. */
export function SignInAgain() {
  const isRefused = useSession((session) => session.isRefused);
  return (
    <Modal opened={isRefused} onClose={() => {}} withCloseButton={false} title="Sign in again" zIndex={1000}>
      <Problem mb="md">The token has expired, or is not one that this server takes. Your edits are kept.</Problem>
      <TokenForm />
    </Modal>
  );
}
