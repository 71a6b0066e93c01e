// Previews or updates a program inline, which needs no Pulumi language host.
import { LocalWorkspace } from "@pulumi/pulumi/automation";

async function main(command: string, module: string): Promise<void> {
    const stack = await LocalWorkspace.selectStack({ stackName: "test", workDir: "." }, { program: async () => require(module) });
    const options = { diff: true, onOutput: (text: string) => process.stdout.write(text) };
    await (command === "preview" ? stack.preview(options) : stack.up(options));
}

main(process.argv[2], process.argv[3]).catch((error: unknown) => {
    console.error(error);
    process.exitCode = 1;
});
