import { Box, Button, Center, Loader } from "@mantine/core";

import { MapPinOff } from "lucide-react";
import { lazy, Suspense } from "react";
import { ErrorBoundary, type FallbackProps } from "react-error-boundary";
import { Route, Router, Switch, useLocation } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { usePermissions, usePolledBasics } from "../api/resources";
import { useSession } from "../api/session";
import { OverviewPage } from "../pages/overview/OverviewPage";
import { Empty } from "../ui/Empty";
import { Problem } from "../ui/Problem";
import { FileDrop } from "./FileDrop";
import { SignIn, SignInAgain } from "./SignIn";
import { TopBar } from "./TopBar";

// The first page does not wait for the editors.
const BuilderPage = lazy(() => import("../pages/builder/BuilderPage"));
const DatabasePage = lazy(() => import("../pages/database/DatabasePage"));
const PipelinePage = lazy(() => import("../pages/pipeline/PipelinePage"));
const QueryPage = lazy(() => import("../pages/query/QueryPage"));
const WizardPage = lazy(() => import("../pages/wizard/WizardPage"));

export function App() {
  const { token, namespace } = useSession();
  if (!token) return <SignIn />;
  return (
    <Router hook={useHashLocation}>
      <Shell key={namespace} />
      <SignInAgain />
    </Router>
  );
}

const waiting = (
  <Center h="60dvh">
    <Loader size="sm" role="status" aria-label="Loading" />
  </Center>
);

function Shell() {
  const basics = usePolledBasics();
  const error = basics.find((query) => query.error)?.error;
  const isLoaded = basics.every((query) => query.data);
  return (
    <>
      <TopBar staleBecause={isLoaded ? error?.message : undefined} />
      <main>{isLoaded ? <Pages /> : error ? <Problem m="xl">{error.message}</Problem> : waiting}</main>
    </>
  );
}

function Pages() {
  const [location] = useLocation();
  const can = usePermissions();
  return (
    <ErrorBoundary key={location} FallbackComponent={Crashed}>
      <Suspense fallback={waiting}>
        <Switch>
          <Route path="/" component={OverviewPage} />
          <Route path="/pipelines/:name">{({ name }) => <PipelinePage name={name} />}</Route>
          <Route path="/pipelines/:name/edit">{({ name }) => <BuilderPage name={name} />}</Route>
          <Route path="/databases/:name">{({ name }) => <DatabasePage name={name} />}</Route>
          {can.edit && <Route path="/import" component={WizardPage} />}
          {can.query && <Route path="/query" component={QueryPage} />}
          <Route>
            <Empty icon={MapPinOff} title="There is no such page, or your token does not open it" />
          </Route>
        </Switch>
      </Suspense>
      {can.edit && <FileDrop />}
    </ErrorBoundary>
  );
}

function Crashed({ error }: FallbackProps) {
  return (
    <Box p="xl">
      <Problem mb="sm">{`This page cannot be shown. Your edits are kept in this browser.\n${error}`}</Problem>
      <Button onClick={() => location.reload()}>Reload</Button>
    </Box>
  );
}
