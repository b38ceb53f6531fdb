// The JavaScript client over WebSocket, and the calls that the VS Code extension makes with it.
// VAQUITA_BIN names the binary.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { EventEmitter, on, once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'

import {
    DDB, DdbBlob, DdbChartType, DdbDict, DdbDouble, DdbForm, DdbFunction, DdbFunctionType, DdbLong, DdbPair,
    DdbSetInt, DdbTable, DdbType, DdbVectorDouble, DdbVectorString, DdbVectorSymbol,
} from 'dolphindb'

// The client announces every connection.
console.log = () => {}

// The client needs this, and Node.js has it only from version 22.
Promise.withResolvers ??= () => {
    const parts = {}
    parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }))
    return parts
}

/** Runs a test with a server of its own. `body` gets a connection, and a function that makes more. */
function served(name, body, password) {
    // Only a failing test waits this long.
    test(name, { timeout: 120_000 }, async (context) => {
        const home = mkdtempSync(join(tmpdir(), 'vaquita-'))
        const options = { env: { ...process.env, VAQUITA_PASSWORD: password }, stdio: ['ignore', 'pipe', 'inherit'] }
        const server = spawn(process.env.VAQUITA_BIN, ['serve', '--port=0', '--home', home], options)
        const [exited, clients] = [once(server, 'exit'), []]
        context.after(async () => {
            clients.forEach((client) => client.disconnect())
            server.kill()
            assert.deepEqual(await exited, [0, null])
            rmSync(home, { recursive: true })
        })
        const address = String(await once(server.stdout, 'data')).trim().split(' ').at(-1)
        const connect = async (options) => {
            const client = new DDB(`ws://${address}`, options)
            clients.push(client)
            await client.connect()
            return client
        }
        await body(await connect({ password }), connect)
    })
}

const UUID = '5d212a78-cc48-e3b1-4235-b4d91473ee87'
const INT128 = 'e1671797c52e15f763380b45e841ec32'
/** Each type with one value, in script and as the client gives it. */
const TYPES = {
    BOOL: ['true', true],
    CHAR: ["'a'", 'a'],
    SHORT: ['-300h', -300],
    INT: ['70000', 70000],
    LONG: ['9007199254740993', 9007199254740993n],
    DATE: ['1969.07.20', '1969.07.20'],
    MONTH: ['2024.02M', '2024.02M'],
    TIME: ['09:30:01.002', '09:30:01.002'],
    MINUTE: ['09:30m', '09:30m'],
    SECOND: ['09:30:01', '09:30:01'],
    DATETIME: ['2024.02.29T09:30:01', '2024.02.29 09:30:01'],
    TIMESTAMP: ['2024.02.29T09:30:01.002', '2024.02.29 09:30:01.002'],
    NANOTIME: ['09:30:01.002003004', '09:30:01.002003004'],
    NANOTIMESTAMP: ['2024.02.29T09:30:01.002003004', '2024.02.29 09:30:01.002003004'],
    DATEHOUR: ['datehour(2024.02.29T09:00:00)', '2024.02.29T09'],
    FLOAT: ['1.5f', 1.5],
    DOUBLE: ['-0.1', -0.1],
    SYMBOL: ['"矿石"', '矿石'],
    STRING: ['"a café"', 'a café'],
    BLOB: ['blob("bytes")', 'bytes'],
    UUID: [`uuid("${UUID}")`, UUID],
    IPADDR: ['ipaddr("192.0.2.13")', '192.0.2.13'],
    INT128: [`int128("${INT128}")`, INT128],
    COMPLEX: ['complex(1.5, -2)', [1.5, -2]],
    POINT: ['point(1.5, -2)', [1.5, -2]],
    DURATION: ['3H', '3H'],
    'DECIMAL32(2)': ['decimal32("-1.25", 2)', '-1.25'],
    'DECIMAL64(5)': ['decimal64("123456.78901", 5)', '123456.78901'],
    'DECIMAL128(20)': ['decimal128("1234.56789012345678901234", 20)', '1234.56789012345678901234'],
}

served('every type and form goes both ways, with nulls', async (ddb) => {
    for (const [name, [literal, value]] of Object.entries(TYPES)) {
        await ddb.eval(`v = array(${name}, 0); v.append!(${literal}); v.append!(NULL); 0`)
        assert.deepEqual(await ddb.execute('v[0]'), value, name)
        const forms = ['v[0]', 'v[1]', 'v', 'v[0]:v[1]', '(v, (v[1], "a"))', 'dict(1 2, v)', 'table(v)']
        const isText = ['SYMBOL', 'STRING', 'BLOB'].includes(name)
        for (const form of [...forms, ...(isText || name === 'DURATION' ? [] : ['arrayVector(1 3, v[0 1 0])'])]) {
            await ddb.upload(['back'], [await ddb.eval(form)])
            const cells = /^(dict|table)/.test(form) ? '.values()' : ''
            const same = `typestr(back) == typestr(${form}) and eqObj(back${cells}, (${form})${cells})`
            assert.equal(await ddb.execute(same), true, `${name} ${form}`)
        }
    }
    const sentBack = async (script) => {
        await ddb.upload(['back'], [await ddb.eval(script)])
        return ddb.execute('back')
    }
    const { data, rows, columns } = await sentBack('matrix(1 NULL, 3 4).rename!(`a`b, 5 6)')
    assert.deepEqual([data, rows, columns], [[[1, 3], [null, 4]], ['a', 'b'], [5, 6]])
    assert.deepEqual([...(await sentBack('set(`a`b)'))], ['a', 'b'])
    assert.deepEqual(await sentBack('{a: 1, b: 2 3}'), { a: 1, b: [2, 3] })
    assert.deepEqual(await sentBack('table(1 NULL as x, [NULL, 0.5] as y)'), [{ x: 1, y: null }, { x: null, y: 0.5 }])
})

served('values that are built in JavaScript arrive', async (ddb) => {
    const table = new DdbTable([new DdbVectorSymbol(['A', 'B'], 'sym'), new DdbVectorDouble([1.5, null], 'price')])
    const values = [table, new DdbDict({ a: new DdbLong(null), b: 'text' }), new DdbSetInt([1, 2]), new DdbPair(1, 3)]
    await ddb.upload(['t', 'd', 's', 'p'], values)
    const checks = 'eqObj(t.sym, symbol(`A`B)), isNull(t.price[1]), isNull(d.a), d.b == "text", 2 in s, eqObj(p, 1:3)'
    assert.deepEqual(await ddb.execute(`[${checks}]`), Array(6).fill(true))
    const bytes = Uint8Array.of(0, 255, 0)
    assert.deepEqual([...(await ddb.call('first', [new DdbBlob(bytes)])).value], [...bytes])
    assert.equal(await ddb.invoke('call', [new DdbFunction('abs', DdbFunctionType.SystemFunc), new DdbDouble(-2)]), 2)
    assert.equal(await ddb.invoke('add', [1, 2]), 3)
    assert.equal(await ddb.invoke('def total (o) {\n return sum(o.sizes) }', [{ sizes: [1, 2, 3] }]), 6)
})

served('prints come before the result, and errors name the line in the editor', async (ddb) => {
    const messages = []
    ddb.print_message = false
    await ddb.eval('print("one"); print(2); 3', { listener: ({ type, data }) => messages.push(type === 'print' && data) })
    assert.deepEqual(messages, ['one', '2', false])
    await assert.rejects(ddb.eval('line://40\nx = 1\nnope'), /nope.*<script>:41/)
    assert.equal(await ddb.execute('line://7\nx'), 1)
})

served('a running script can be cancelled', async (ddb, connect) => {
    const cancelled = assert.rejects(ddb.eval('do {} while (true)'), /cancelled/)
    await (await connect()).eval('do { sleep(1) } while (size(getConsoleJobs()) < 2)')
    await ddb.cancel()
    await cancelled
    assert.equal(await ddb.execute('1 + 1'), 2)
})

served('subscriptions take offsets and filters', async (ddb, connect) => {
    await ddb.eval('share streamTable(`A`B`A as sym, 0..2 as x) as ticks; setStreamTableFilterColumn(ticks, `sym)')
    const cases = [
        [{}, [3, 4]],
        [{ offset: 1 }, [1, 2, 3, 4]],
        [{ offset: 0, filters: { column: new DdbVectorString(['A']) } }, [0, 2, 4]],
        [{ offset: 0, filters: { expression: 'x % 2 == 0 and x > 0' } }, [2, 4]],
    ]
    const streams = []
    for (const [options, expected] of cases) {
        const events = new EventEmitter()
        streams.push([on(events, 'message'), expected])
        await connect({ streaming: { table: 'ticks', ...options, handler: (each) => events.emit('message', each) } })
    }
    await ddb.eval('tableInsert(ticks, `B`A, 3 4)')
    for (const [messages, expected] of streams) {
        const received = []
        for await (const [{ error, data, id }] of messages) {
            assert.ifError(error)
            assert.deepEqual(data.columns, ['sym', 'x'])
            received.push(...data.data.map((row) => row.x))
            if (id === 4n) break
        }
        assert.deepEqual(received, expected)
    }
})

served('a password is asked for', async (ddb, connect) => {
    assert.equal(await ddb.invoke('isClientAuth'), true)
    await assert.rejects(connect(), /incorrect/)
    const guest = await connect({ autologin: false })
    await assert.rejects(guest.eval('1'), /log in first/)
    await guest.invoke('login', ['admin', 'my own'])
    assert.equal(await guest.execute('1'), 1)
}, 'my own')

served('VS Code connects', async (ddb) => {
    const [session, user] = await ddb.invoke('getCurrentSessionAndUser')
    assert.deepEqual([String(session), user], [ddb.sid, 'admin'])
    assert.equal(await ddb.invoke('getNodeType'), 3)
    assert.equal(await ddb.invoke('isClientAuth'), false)
    assert.match(await ddb.invoke('version'), /^3\.00\.\d+ vaquita/)
    const [alias, controller] = [await ddb.invoke('getNodeAlias'), await ddb.invoke('getControllerAlias')]
    const nodes = (await ddb.invoke('getClusterPerf', [true])).map(({ name, mode, state, port }) => [name, mode, state, port])
    assert.deepEqual([controller, nodes], [alias, [[alias, 3, 1, Number(new URL(ddb.url).port)]]])
    const { expiration, authorization } = (await ddb.call('license')).to_dict()
    assert.deepEqual([expiration.type, expiration.data(), authorization.data()], [DdbType.date, '9999.12.31', 'Apache-2.0'])
})

served('VS Code lists variables', async (ddb) => {
    await ddb.eval('line://1\na = 1; b = `x:`y; v = 1.5 2.5; m = 1..6$2:3; d = {k: 1}; share table(1 2 as x) as t')
    const variables = await ddb.invoke('objs', [true])
    const listed = variables.map(({ name, type, form, rows, columns, shared }) => [name, type, form, rows, columns, shared])
    assert.deepEqual(listed.sort(), [
        ['a', 'INT', 'SCALAR', 1, 1, false],
        ['b', 'STRING', 'PAIR', 2, 1, false],
        ['d', 'ANY', 'DICTIONARY', 1, 1, false],
        ['m', 'INT', 'MATRIX', 2, 3, false],
        ['t', 'BASIC', 'TABLE', 2, 1, true],
        ['v', 'DOUBLE', 'VECTOR', 2, 1, false],
    ])
    assert.ok(variables.every(({ bytes, extra }) => typeof bytes === 'bigint' && typeof extra === 'string'))
    assert.deepEqual(await ddb.execute('(a, b, 0)'), [1, ['x', 'y'], 0])
    assert.equal((await ddb.call('objByName', ['m'])).form, DdbForm.matrix)
    const schema = await ddb.invoke('def schema_of (name) {\n return schema(objByName(name)) }', ['t'])
    assert.deepEqual(schema.colDefs.map((column) => column.typeString), ['INT'])
})

served('VS Code gets charts to draw', async (ddb) => {
    const { form, value } = await ddb.eval('plot(table(1 NULL as a, 3 4 as b), `x`y, ["Sizes", "key"], BAR)')
    const { data, rows, columns } = value.data.data()
    assert.deepEqual([form, value.type, value.titles.chart, value.titles.x_axis], [DdbForm.chart, DdbChartType.bar, 'Sizes', 'key'])
    assert.deepEqual([data, rows, columns], [[[1, 3], [null, 4]], ['x', 'y'], ['a', 'b']])
})

served('VS Code lists databases', async (ddb) => {
    await ddb.eval('database("dfs://market", VALUE, 1 2).createPartitionedTable(table([1] as x), `t, `x).append!(table([2] as x))')
    const syntax = await ddb.invoke('syntax', [new DdbFunction('getClusterDFSTables', DdbFunctionType.SystemFunc)])
    assert.match(syntax, /DFSTables\(.*includeSysTable/)
    assert.deepEqual(await ddb.invoke('getClusterDFSTables'), ['dfs://market/t'])
    assert.deepEqual(await ddb.invoke('getClusterDFSDatabases'), ['dfs://market'])
    assert.deepEqual(await ddb.invoke('getAllCatalogs'), ['vaquita'])
    assert.deepEqual(await ddb.invoke('getSchemaByCatalog', ['vaquita']), [{ schema: 'market', dbUrl: 'dfs://market' }])
    assert.deepEqual(await ddb.execute('select top 100 * from loadTable("dfs://market", `t)'), [{ x: 2 }])
    assert.equal((await ddb.execute('schema(database("dfs://market"))')).partitionTypeName, 'VALUE')
})

served('VS Code uploads files and modules', async (ddb) => {
    await ddb.call('mkdir', ['scripts/'])
    await ddb.call('saveTextFile', ['print("成交")', 'scripts/a.dos'])
    assert.deepEqual(await ddb.execute('readLines(file("scripts/a.dos"))'), ['print("成交")'])
    for (const [rate, encrypt, ending] of [[2, false, 'dos'], [3, true, 'dom'], [4, false, 'dos']]) {
        const { value } = await ddb.call('uploadModule', [`// fees\nmodule desk::fees\ndef flat(lots): ${rate} * lots`, true, encrypt])
        assert.ok(value.endsWith(`/modules/desk/fees.${ending}`), value)
        assert.equal(await ddb.execute('use desk::fees\ndesk::fees::flat(5)'), 5 * rate)
    }
    await assert.rejects(ddb.call('uploadModule', ['module desk::fees', false, false]), /already exists/)
    await assert.rejects(ddb.call('uploadModule', ['module ::fees', true, false]), /cannot be the name/)
    await assert.rejects(ddb.call('uploadModule', ['def flat(lots): 1', true, false]), /declare its name/)
    await assert.rejects(ddb.call('uploadModule', ['module desk::fees\ndef flat(', true, false]), /<module>:2/)
    assert.equal(await ddb.execute('loadModule("desk::fees"); desk::fees::flat(1)'), 4)
})

served('VS Code exports CSV', async (ddb) => {
    const text = 'generateTextFromTable(table(["a,b", "成交"] as note, 1 NULL as lots), 0, 2, 0, \',\', true)'
    assert.equal(new TextDecoder().decode((await ddb.eval(text)).value), 'note,lots\n"a,b",1\n成交,\n')
})
